export * from '@sinter/onnxruntime';
