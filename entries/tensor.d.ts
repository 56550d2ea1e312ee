export * from '@sinter/tensor';
