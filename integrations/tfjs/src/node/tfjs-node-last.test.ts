import { test } from 'vitest';
import './index.js';
import { expectSinterInCharge, loadFakeTfjsNode } from './testing/tfjs-node.js';

test('Sinter stays in charge when tfjs-node is loaded after it', () => expectSinterInCharge(loadFakeTfjsNode()));
