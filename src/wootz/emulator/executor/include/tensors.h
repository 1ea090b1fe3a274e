// `matmul2d` of 16 x 16 by 16 x 32, on cooperative tensors.

enum { TENSOR_ROWS = 16, TENSOR_COLUMNS = 32, TENSOR_SLOTS = 16 };

// By operand, transposition, lane and slot.
typedef struct {
    u8 row, column;
} Places[3][2][LANES][TENSOR_SLOTS];

typedef struct {
    i32 rows, columns, terms;
    u8 transposed[2], relaxed;
    i32 accumulates;
} Descriptor;

#define PLACES(operand, transposed) (*(Places *)launch->tensor_places)[operand][transposed][me % LANES]

// An element's type has its bits in the low byte, and the sign bit set if it is bfloat.
static float read_element(u32 site, u64 storage, u32 slot, i32 type) {
    u32 size = (u8)type / 8;
    u8 *element = emulator_load(site, storage + slot * size, size, size);
    if (size == 4) return *(float *)element;
    return type < 0 ? AS(float, (u32)*(u16 *)element << 16) : __extendhfsf2(*(_Float16 *)element);
}

static void write_element(u32 site, u64 storage, u32 slot, i32 type, float value) {
    u32 size = (u8)type / 8, bits = AS(u32, value);
    if (size == 2) bits = type < 0 ? AS(u16, __truncsfbf2(value)) : AS(u16, __truncsfhf2(value));
    emulator_store(site, storage + slot * size, size, size, (u8 *)&bits);
}

static void meet_whole_simd_group(u32 site) {
    if (~(u32)emulator_collective(site, COLLECTIVE_BALLOT, 0, LANES, 1, 0, 0))
        fail(OUTCOME_DIVERGENT_MATRIX, party(me, site, 0));
}

void emulator_multiply_tensors(u32 site, u64 descriptor, u64 left, u64 right, u64 result,
                               i32 left_type, i32 right_type, i32 result_type) {
    static float gathered[MOST_THREADS / LANES][2][TENSOR_ROWS][TENSOR_COLUMNS];
    auto factors = gathered[me / LANES];
    Descriptor how = *(Descriptor *)emulator_load(site, descriptor, sizeof how, 4);
    for (u32 side = 0; side < 2; side++)
        for (u32 slot = 0; slot < (side ? TENSOR_SLOTS : TENSOR_SLOTS / 2); slot++) {
            auto at = PLACES(side, how.transposed[side] != 0)[slot];
            i32 type = side ? right_type : left_type;
            float value = read_element(site, side ? right : left, slot, type);
            // Relaxed precision may cut a float's mantissa to that of a half.
            if (how.relaxed && (u8)type == 32) value = AS(float, AS(u32, value) & -1u << 13);
            factors[side][at.row][at.column] = value;
        }
    meet_whole_simd_group(site);
    for (u32 slot = 0; slot < TENSOR_SLOTS; slot++) {
        auto at = PLACES(2, 0)[slot];
        float sum = how.accumulates ? read_element(site, result, slot, result_type) : 0;
        for (u32 k = 0; k < TENSOR_ROWS; k++) sum += factors[0][at.row][k] * factors[1][k][at.column];
        write_element(site, result, slot, result_type, sum);
    }
    meet_whole_simd_group(site);
}

// Writes the column and then the row, as a tensor's fastest axis comes first.
void emulator_locate_in_tensor(u32 site, u32 operand, u32 transposed, u32 slot, u64 out) {
    auto at = PLACES(operand % 3, transposed != 0)[slot % TENSOR_SLOTS];
    emulator_store(site, out, 8, 4, (u8 *)(i32[]){at.column, at.row});
}
