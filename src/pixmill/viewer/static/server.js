// Talking to the server. Addresses are relative, so the page works at any port.

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** The server's answer. While a long job goes on, `waiting` gets its progress as text and we ask again. */
export async function ask(name, query = {}, { waiting = () => {}, ...options } = {}) {
  for (;;) {
    const response = await fetch(`api/${name}?${new URLSearchParams(query)}`, options).catch((error) => {
      throw error.name === "AbortError" ? error : new Error("The viewer does not answer. Is `pixmill view` still running?");
    });
    if (!response.ok) {
      waiting("");
      throw new Error(await response.text());
    }
    if (response.status !== 202) return response.headers.get("Content-Type").includes("json") ? response.json() : response.blob();
    const { title, share } = await response.json();
    waiting(share === null ? `${title}…` : `${title}… ${Math.floor(100 * share)}%`);
    await pause(200);
  }
}

/** Run `draw` once at a time, and once more if it was asked for meanwhile, so a dragged slider builds no queue. */
export function latest(draw) {
  let running = null;
  let again = false;
  const loop = async () => {
    try {
      while (again) {
        again = false;
        await draw().catch((error) => { if (!again) throw error; });
      }
    } finally {
      running = null;
    }
  };
  return () => {
    again = true;
    return (running ??= loop());
  };
}

/** Run `draw(signal)`, abandoning the run before it: for requests that may wait on a long job. */
export function restarting(draw) {
  let controller;
  return () => {
    controller?.abort();
    controller = new AbortController();
    return draw(controller.signal);
  };
}
