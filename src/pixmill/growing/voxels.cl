// The kernels that read voxels: packing them into bricks as kernels.py describes, and adding up the region.
// The host defines SIZES, ROWS, FLOATS, and VALUE and SUM, which are the voxels' and the sums' types.

#if FLOATS
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

// The (z, y, x) of a column's first voxel.
uint3 corner(uint column, uint lines, uint line) {
    uint row = column / (4 * line);
    return (uint3)(row / lines * (16 / ROWS), row % lines * ROWS, column % (4 * line));
}

// A work-item packs one column, so neighbouring work-items read neighbouring voxels.
__kernel void threshold(SIZES, __global const VALUE *values, SUM low, SUM high, __global ushort *open) {
    uint column = get_global_id(0);
    if (column >= 4 * bricks) return;
    uint3 at = corner(column, lines, line);
    uint bits = 0;
    for (uint bit = 0; bit < 16; bit++) {
        uint z = at.s0 + bit / ROWS, y = at.s1 + bit % ROWS;
        if (z < depth && y < height && at.s2 < width) {
            VALUE value = values[(z * height + y) * width + at.s2];
            bits |= (uint)(value >= (VALUE)low && value <= (VALUE)high) << bit;
        }
    }
    open[column] = bits;
}

// Each work-group gives a count, a total and the squares in two halves, in an order that is the same on every run.
__kernel void add_up(
    SIZES, __global const VALUE *values, __global const ushort *region, __global SUM *sums, __local SUM *shared
) {
    SUM own[4] = {0, 0, 0, 0};
    for (uint column = get_global_id(0); column < 4 * bricks; column += get_global_size(0)) {
        uint bits = region[column];
        if (!bits) continue;
        uint3 at = corner(column, lines, line);
        own[0] += popcount(bits);
        for (uint bit = 0; bit < 16; bit++) {
            uint z = at.s0 + bit / ROWS, y = at.s1 + bit % ROWS;
            SUM value = bits >> bit & 1 ? (SUM)values[(z * height + y) * width + at.s2] : 0;
            own[1] += value;
#if FLOATS
            own[2] += value * value;
#else
            ulong square = (ulong)value * (ulong)value;
            own[2] += square & 0xFFFFFFFF;
            own[3] += square >> 32;
#endif
        }
    }
    uint size = get_local_size(0), item = get_local_id(0);
    for (uint row = 0; row < 4; row++) shared[row * size + item] = own[row];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint row = item; row < 4; row += size) {
        SUM total = 0;
        for (uint other = 0; other < size; other++) total += shared[row * size + other];
        sums[row * get_num_groups(0) + get_group_id(0)] = total;
    }
}
