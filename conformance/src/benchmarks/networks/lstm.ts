import * as sn from '@sinter/tensor';

/** Two layers, and ten classes from the last step. */
export class LstmClassifier extends sn.nn.Module {
  readonly rnn;
  readonly head;

  constructor(tiny: boolean, options: sn.nn.LayerOptions) {
    super();
    const width = tiny ? 16 : 512;
    this.rnn = new sn.nn.LSTM(256, width, { ...options, layers: 2, batchFirst: true });
    this.head = new sn.nn.Linear(width, 10, options);
  }

  forward(x: sn.Tensor): sn.Tensor {
    return this.head.forward(sn.squeeze(sn.slice(this.rnn.forward(x).output, 1, -1), 1));
  }
}
