import { backend } from '@sinter/tfjs/node';
import { logModels } from '@sinter/tfjs/takeover';

export * from '@sinter/tfjs/node';
export { default } from '@sinter/tfjs/node';

// tfjs-node has selected its backend by the time that it is imported.
backend();
logModels();
