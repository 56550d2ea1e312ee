/** A repeatable stream of uniform numbers. */
export class Random {
  private state: number;

  constructor(seed: number) {
    this.state = Math.imul(seed + 1, 0x9e3779b1) || 1;
    // Close seeds start out alike.
    for (let i = 0; i < 8; i++) this.between(0, 1);
  }

  /** Marsaglia's xorshift32. */
  between(low: number, high: number): number {
    this.state ^= this.state << 13;
    this.state ^= this.state >>> 17;
    this.state ^= this.state << 5;
    return low + ((high - low) * (this.state >>> 0)) / 2 ** 32;
  }

  /** From `low` to `high`, both included. */
  integer(low: number, high: number): number {
    return Math.floor(this.between(low, high + 1));
  }

  array(length: number, low: number, high: number): Float32Array {
    const data = new Float32Array(length);
    for (let i = 0; i < length; i++) data[i] = this.between(low, high);
    return data;
  }
}
