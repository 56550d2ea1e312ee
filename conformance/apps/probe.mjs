// Loaded beside sinter/register. As the program ends, it notes how much Sinter has run.

import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';

process.on('exit', () => writeFileSync('stats.json', JSON.stringify(createRequire(import.meta.url)('sinter').stats())));
