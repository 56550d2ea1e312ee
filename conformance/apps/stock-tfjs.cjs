// tfjs-node's install script fetches TensorFlow from outside npm, and no script is run here. So the stock side is
// tfjs's own `cpu` backend, with Sinter lending only `file://` and the image decoder. It must find no GPU.

const Module = require('node:module');

const { _load: load } = Module;
Module._load = (request, ...rest) =>
  request === '@tensorflow/tfjs-node' ? require('sinter/tfjs/node') : load(request, ...rest);
