#!/usr/bin/env node
// npm links a command only if its file exists at installation, which is before the build.

import { existsSync } from 'node:fs';

const main = new URL('../dist/main.js', import.meta.url);
if (existsSync(main)) {
  await import(main.href);
} else {
  console.error('Sinter is not built. Run `npm run build` in its clone, or install it again with scripts allowed.');
  process.exitCode = 1;
}
