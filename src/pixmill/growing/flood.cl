// A flood is three launches, whatever the region's shape: separate, join and gather.
//
// Each connected piece of a brick is a node of a union-find forest, in which node 0 stands for the seeds. No work-item
// ever waits for another, so nothing depends on the order in which work-groups run, or on how many run at once.
// The host defines SIZES, ROWS, Y_FACE and Z_FACE.

#define Y0 (Y_FACE * 0x0001000100010001UL)
#define Z0 (Z_FACE * 0x0001000100010001UL)

typedef volatile __global uint *forest;

ulong lowest(ulong bits) { return bits & -bits; }

// The piece of a brick that holds some voxels.
ulong piece(ulong bits, ulong open) {
    if (open == ~0UL) return open;
    for (ulong before = 0; bits != before;) {
        before = bits;
        ulong along_y = (bits << 1 & ~Y0) | (bits & ~Y0) >> 1, along_z = (bits << ROWS & ~Z0) | (bits & ~Z0) >> ROWS;
        bits = (bits | bits << 16 | bits >> 16 | along_y | along_z) & open;
    }
    return bits;
}

// Bits 2k and 2k + 1 touch, so half of its lowest bit's number names a piece. Most bricks use only the first name.
uint node(ulong bits, uint brick, uint bricks) { return 1 + (uint)popcount(lowest(bits) - 1) / 2 * bricks + brick; }

// A parent is always a lower node. Halving the path races with other work-items, but any ancestor will do.
uint root(forest parents, uint at) {
    for (uint parent = parents[at]; parent != at;) {
        uint above = parents[parent];
        if (above != parent) parents[at] = above;
        at = parent;
        parent = above;
    }
    return at;
}

void unite(forest parents, uint a, uint b) {
    a = root(parents, a);
    b = root(parents, b);
    while (a != b) {
        uint later = max(a, b), earlier = min(a, b), found = atomic_cmpxchg(parents + later, later, earlier);
        if (found == later) return;
        a = root(parents, found);  // another work-item gave it a parent first
        b = earlier;
    }
}

__kernel void separate(SIZES, __global const ulong *open, __global uint *parents) {
    uint brick = get_global_id(0);
    if (brick >= bricks) return;
    if (brick == 0) parents[0] = 0;
    for (ulong left = open[brick]; left; left &= ~piece(lowest(left), left)) {
        uint own = node(left, brick, bricks);
        parents[own] = own;
    }
}

// Unite a piece with each piece of another brick that it touches.
void reach(forest parents, uint own, ulong touched, __global const ulong *open, uint other, uint bricks) {
    if (other >= bricks) return;
    for (touched &= open[other]; touched;) {
        ulong bits = piece(lowest(touched), open[other]);
        unite(parents, own, node(bits, other, bricks));
        touched &= ~bits;
    }
}

__kernel void join(SIZES, __global const ulong *open, forest parents, uint seeds, __global const ulong2 *seed) {
    uint brick = get_global_id(0);
    if (brick < seeds) reach(parents, 0, seed[brick].s1, open, (uint)seed[brick].s0, bricks);
    if (brick >= bricks) return;
    for (ulong left = open[brick]; left;) {
        ulong bits = piece(lowest(left), left);
        uint own = node(bits, brick, bricks);
        reach(parents, own, bits >> 48, open, brick + 1, bricks);
        reach(parents, own, bits >> (ROWS - 1) & Y0, open, brick + line, bricks);
        reach(parents, own, bits >> (16 - ROWS) & Z0, open, brick + lines * line, bricks);
        left &= ~bits;
    }
}

// Keep, in place, the pieces that are joined to the seeds.
__kernel void gather(SIZES, __global ulong *open, forest parents) {
    uint brick = get_global_id(0);
    if (brick >= bricks) return;
    ulong region = 0;
    for (ulong left = open[brick]; left;) {
        ulong bits = piece(lowest(left), left);
        if (root(parents, node(bits, brick, bricks)) == 0) region |= bits;
        left &= ~bits;
    }
    open[brick] = region;
}
