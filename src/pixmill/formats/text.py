"""The one way that a user's bytes become text."""


def decode(data: bytes) -> str:
    """By the byte-order mark, or else as UTF-8 or Windows-1252."""
    from bs4.dammit import UnicodeDammit

    # Latin-1 takes the five bytes that Windows-1252 lacks, so bs4 never asks whichever detector is installed.
    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup or "" if data else ""
