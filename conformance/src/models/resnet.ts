import type { Architecture, Layers } from './model.js';

export const RESNET_18: Architecture = { block: 'basic', depths: [2, 2, 2, 2], width: 64, classes: 1000, side: 224 };
export const RESNET_50: Architecture = { ...RESNET_18, block: 'bottleneck', depths: [3, 4, 6, 3] };

const EXPANSION = { basic: 1, bottleneck: 4 };

/** ResNet as torchvision has it (v1.5: a bottleneck strides in its 3 × 3 convolution), from images to logits. */
export function resnet<Node>(
  { block, depths, width, classes }: Architecture,
  layers: Layers<Node>,
  images: Node,
): Node {
  function branch(input: Node, name: string, filters: number, stride: number): Node {
    const convolutions =
      block === 'basic'
        ? [
            { filters, size: 3, stride },
            { filters, size: 3, stride: 1 },
          ]
        : [
            { filters, size: 1, stride: 1 },
            { filters, size: 3, stride },
            { filters: filters * EXPANSION.bottleneck, size: 1, stride: 1 },
          ];
    return convolutions.reduce((x, convolution, i) => {
      const isLast = i === convolutions.length - 1;
      const y = layers.batchNorm(layers.conv(x, `${name}.conv${i + 1}`, convolution), `${name}.bn${i + 1}`, isLast);
      return isLast ? y : layers.relu(y);
    }, input);
  }

  const project = (x: Node, name: string, filters: number, stride: number): Node =>
    layers.batchNorm(layers.conv(x, `${name}.downsample.0`, { filters, size: 1, stride }), `${name}.downsample.1`);

  const stem = layers.conv(images, 'conv1', { filters: width, size: 7, stride: 2 });
  let x = layers.maxPool(layers.relu(layers.batchNorm(stem, 'bn1')));
  let channels = width;
  for (const [stage, depth] of depths.entries()) {
    const filters = width * 2 ** stage;
    const outputs = filters * EXPANSION[block];
    for (let index = 0; index < depth; index++) {
      const name = `layer${stage + 1}.${index}`;
      const stride = stage > 0 && index === 0 ? 2 : 1;
      const residual = branch(x, name, filters, stride);
      const shortcut = stride === 1 && channels === outputs ? x : project(x, name, outputs, stride);
      x = layers.relu(layers.add(residual, shortcut));
      channels = outputs;
    }
  }
  return layers.linear(layers.globalAveragePool(x), 'fc', classes);
}
