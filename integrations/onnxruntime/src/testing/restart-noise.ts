// Runs before each test file that shares a process, so that its data do not depend on the files before it.

import { restartNoise } from './models.js';

restartNoise();
