// A process that does one job of the language section.

import { answerWith } from '../answer.js';
import { findingsOf } from './work.js';

answerWith(findingsOf);
