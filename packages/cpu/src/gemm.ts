/**
 * Adds a · bᵀ to `c`: `a` is [rows, depth], `b` is [columns, depth] and `c` is [rows, columns]. It works on blocks of
 * four rows by two columns, which keeps the sums in registers.
 */
export function gemm(
  a: Float64Array,
  b: Float64Array,
  c: Float64Array,
  rows: number,
  columns: number,
  depth: number,
): void {
  const blockRows = rows - (rows % 4);
  const blockColumns = columns - (columns % 2);
  for (let row = 0; row < blockRows; row += 4) {
    for (let column = 0; column < blockColumns; column += 2) addBlock(a, b, c, row, column, columns, depth);
  }
  for (let row = 0; row < rows; row++) {
    for (let column = row < blockRows ? blockColumns : 0; column < columns; column++) {
      let total = 0;
      for (let k = 0; k < depth; k++) total += a[row * depth + k] * b[column * depth + k];
      c[row * columns + column] += total;
    }
  }
}

function addBlock(
  a: Float64Array,
  b: Float64Array,
  c: Float64Array,
  row: number,
  column: number,
  columns: number,
  depth: number,
): void {
  let [s00, s01, s10, s11, s20, s21, s30, s31] = [0, 0, 0, 0, 0, 0, 0, 0];
  for (let i = row * depth, j = column * depth, end = i + depth; i < end; i++, j++) {
    const b0 = b[j];
    const b1 = b[j + depth];
    const a0 = a[i];
    const a1 = a[i + depth];
    const a2 = a[i + 2 * depth];
    const a3 = a[i + 3 * depth];
    s00 += a0 * b0;
    s01 += a0 * b1;
    s10 += a1 * b0;
    s11 += a1 * b1;
    s20 += a2 * b0;
    s21 += a2 * b1;
    s30 += a3 * b0;
    s31 += a3 * b1;
  }
  const at = row * columns + column;
  c[at] += s00;
  c[at + 1] += s01;
  c[at + columns] += s10;
  c[at + columns + 1] += s11;
  c[at + 2 * columns] += s20;
  c[at + 2 * columns + 1] += s21;
  c[at + 3 * columns] += s30;
  c[at + 3 * columns + 1] += s31;
}

/** The transpose of the [rows, columns] matrix at the start of `matrix`. */
export function transposed(matrix: Float64Array, rows: number, columns: number): Float64Array {
  const result = new Float64Array(rows * columns);
  for (let row = 0; row < rows; row++) {
    for (let column = 0; column < columns; column++) result[column * rows + row] = matrix[row * columns + column];
  }
  return result;
}
