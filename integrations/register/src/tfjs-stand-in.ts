import { logModels } from '@sinter/tfjs/takeover';

export * from '@sinter/tfjs/node';
export { default } from '@sinter/tfjs/node';

logModels();
