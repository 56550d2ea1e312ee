// A process that serves one job's requests.

import { answerWith } from '../answer.js';
import { traceOf } from './trace.js';

answerWith(traceOf);
