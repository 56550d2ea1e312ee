import { parseArgs } from 'node:util';

/** The command line's options, each read as the type of its default. */
export function optionsFrom(defaults) {
  const options = Object.fromEntries(Object.keys(defaults).map((name) => [name, { type: 'string' }]));
  const given = Object.entries(parseArgs({ options }).values).map(([name, text]) => {
    const value = typeof defaults[name] === 'number' ? Number(text) : text;
    if (Number.isNaN(value)) throw new Error(`--${name} takes a number, not '${text}'`);
    return [name, value];
  });
  return { ...defaults, ...Object.fromEntries(given) };
}

/** Prints a figure against its bound, and makes the process fail if it is beyond it. */
export function judge(what, value, most, unit = '') {
  const passed = value <= most;
  console.log(`${passed ? 'ok  ' : 'FAIL'} ${what}: ${Number(value.toPrecision(3))}${unit} (at most ${most}${unit})`);
  if (!passed) process.exitCode = 1;
}

export const MIB = 2 ** 20;
