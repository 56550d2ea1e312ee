import '../dist/Sinter is not built - run npm run build or reinstall with scripts allowed.js';

export * from '@sinter/tfjs/node';
export { default } from '@sinter/tfjs/node';
