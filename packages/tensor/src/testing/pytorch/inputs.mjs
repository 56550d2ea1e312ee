// The tensors among a case's arguments. Every float is a small multiple of a power of two, so that all dtypes hold the
// same numbers.

export class Input {
  /** For the dtype under test, `dtype` is 'float', 'constant' (a float with no gradient), 'integer' or 'signed'. */
  constructor(shape, dtype, elementAt) {
    this.shape = shape;
    this.dtype = dtype;
    this.elementAt = elementAt;
  }

  /** The elements of the case's input number `place`. */
  elements(place) {
    let state = 1000003 * (place + 1);
    const draw = () => {
      state = (state * 48271) % 2147483647;
      return state / 2147483647;
    };
    // Draws without replacement, so that ties are rare.
    let bag = [];
    const pick = (count) => {
      if (bag.length === 0) bag = Array.from({ length: count }, (_, i) => i);
      return bag.splice(Math.floor(draw() * bag.length), 1)[0];
    };
    return Array.from({ length: this.shape.reduce((a, b) => a * b, 1) }, (_, i) => this.elementAt(pick, i));
  }
}

const odd = (shape, least, unit) => new Input(shape, 'float', (pick) => (2 * pick(128) + 1 + least) * unit);

/** From −2 to 2, and never 0. */
export const x = (...shape) => odd(shape, -128, 1 / 64);
/** From −½ to ½. */
export const small = (...shape) => odd(shape, -128, 1 / 256);
/** From −8 to 8. */
export const wide = (...shape) => odd(shape, -128, 1 / 16);
/** From 0 to 2. */
export const positive = (...shape) => odd(shape, 0, 1 / 128);
/** From 0 to 1. */
export const share = (...shape) => odd(shape, 0, 1 / 256);
export const natural = (...shape) => new Input(shape, 'integer', (pick) => 1 + pick(7));
export const signed = (...shape) => new Input(shape, 'signed', (pick) => 2 * pick(8) - 7);
export const flags = (...shape) => new Input(shape, 'bool', (pick) => Number(pick(5) < 3));
export const below = (count, shape, dtype = 'int32') => new Input(shape, dtype, (pick) => pick(count));

/** The given numbers, in nested arrays. */
export function given(numbers, dtype = 'float') {
  const shape = [];
  for (let row = numbers; Array.isArray(row); row = row[0]) shape.push(row.length);
  const flat = [numbers].flat(shape.length);
  return new Input(shape, dtype, (_, i) => flat[i]);
}

/** A copy of `args` with each input replaced, in the order in which they are written. */
export function mapInputs(args, replace) {
  if (args instanceof Input) return replace(args);
  if (typeof args !== 'object' || args === null) return args;
  if (Array.isArray(args)) return args.map((item) => mapInputs(item, replace));
  return Object.fromEntries(Object.entries(args).map(([name, item]) => [name, mapInputs(item, replace)]));
}

export function inputsOf(args) {
  const inputs = [];
  mapInputs(args, (input) => inputs.push(input));
  return inputs;
}
