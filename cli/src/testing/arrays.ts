import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { emptyFolder } from './command.js';

export function fileOf(name, contents) {
  const path = join(emptyFolder(), name);
  writeFileSync(path, contents);
  return path;
}

export function npy(descr, shape, data, { fortran = false, version = 1 } = {}) {
  const text = `{'descr': '${descr}', 'fortran_order': ${fortran ? 'True' : 'False'}, 'shape': (${shape.map((size) => `${size}, `).join('')}), }\n`;
  const length = version === 1 ? Uint16Array.of(text.length) : Uint32Array.of(text.length);
  const parts = [
    Buffer.from('\x93NUMPY', 'latin1'),
    Buffer.of(version, 0),
    Buffer.from(length.buffer),
    Buffer.from(text),
  ];
  return Buffer.concat([...parts, new Uint8Array(data.buffer, data.byteOffset, data.byteLength)]);
}
