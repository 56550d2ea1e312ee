export * from '@sinter/tfjs';
