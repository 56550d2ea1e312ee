export * from 'sinter/tfjs/node';
export { default } from 'sinter/tfjs/node';
