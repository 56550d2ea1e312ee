import {
  arrayTypeOf,
  bytesOf,
  checkShape,
  type Device,
  type DType,
  type HostArray,
  hasSymbolicAttributes,
  invalid,
  isFloat,
  type Op,
  parameter,
  type Shape,
  SinterError,
  show,
  sizeOf,
  type TensorType,
  traverse,
  Value,
} from '@sinter/core';
import { compute, evaluate } from '@sinter/cpu';
import { Storage } from '../storage/storage.js';
import { Cell, cellOf, type Ledger, type Site } from './ledger.js';

/** Integer and bool tensors up to this many elements are computed on the host when their inputs are there. */
const HOST_ELEMENTS = 1024;

/** Integer data up to this size stays on the host as well, because it is so often sliced into indices. */
const HOST_INTEGER_BYTES = 1 << 20;

/** A smaller copy takes less time than handing it to another thread. */
export const MIN_ASYNC_BYTES = 2 << 20;

const RESHAPE: Op = { kind: 'reshape' };

const isSettled = (value: Value): boolean => {
  const cell = value.record as Cell | undefined;
  return cell !== undefined && (cell.alive || cell.storage !== undefined);
};

const siteOfData = (value: Value, storage: Storage): Site =>
  storage.host && !isFloat(value.dtype) ? 'host' : 'device';

function siteOf(value: Value): Site {
  if (isFloat(value.dtype) || value.symbolic || value.size > HOST_ELEMENTS) return 'device';
  if (hasSymbolicAttributes(value.op)) return 'device';
  const touchesAll = value.op.kind !== 'slice' && value.op.kind !== 'gather';
  let site: Site = 'anywhere';
  for (const input of value.inputs) {
    const from = cellOf(input).site;
    if (from === 'device' || (touchesAll && input.size > HOST_ELEMENTS)) return 'device';
    if (from === 'host') site = 'host';
  }
  return site;
}

/** The elements of a value whose site is not the device. */
export function computeOnHost(value: Value): HostArray {
  // Shape arithmetic is mostly one op on known lists.
  const known = value.inputs.map((input) => cellOf(input).storage?.host);
  if (value.op.kind !== 'parameter' && !known.includes(undefined)) return compute(value, known as HostArray[]);
  const parameters = traverse([value]).filter(({ op }) => op.kind === 'parameter');
  const inputs = parameters.map((leaf) => cellOf(leaf).storage?.host as HostArray);
  return evaluate({ parameters, outputs: [value] }, inputs)[0];
}

export function checkUsable(value: Value, ledger: Ledger): Cell {
  const cell = value.record as Cell | undefined;
  if (!cell || cell.storage?.isDisposed) throw new SinterError('DISPOSED', 'a tensor was used after it was disposed');
  if (cell.ledger !== ledger) throw new SinterError('INVALID_ARGUMENT', 'the tensors of an op must be on one device');
  if (cell.trace?.open === false) {
    throw new SinterError('INVALID_ARGUMENT', 'a tensor from inside a compiled function was used outside it');
  }
  return cell;
}

function checkData(data: HostArray, shape: Shape, dtype: DType): void {
  checkShape('tensor', shape);
  if (data.length !== sizeOf(shape) || data.BYTES_PER_ELEMENT !== arrayTypeOf(dtype).BYTES_PER_ELEMENT) {
    invalid('tensor', `a ${data.constructor.name} of ${data.length} elements is not a ${dtype}${show(shape)}`);
  }
}

/** Takes newly recorded values into the ledger, and does at once whatever needs no device. */
export class Admission {
  constructor(
    private readonly device: Device,
    private readonly ledger: Ledger,
  ) {}

  /** A held value with a copy of `data`. */
  fromHost(data: HostArray, shape: Shape, dtype: DType): Value {
    checkData(data, shape, dtype);
    const ArrayType = arrayTypeOf(dtype);
    const storage = new Storage(this.device, data.byteLength);
    if (data.length <= HOST_ELEMENTS || (!isFloat(dtype) && data.byteLength <= HOST_INTEGER_BYTES)) {
      storage.host = new ArrayType(data.length);
      if (data instanceof ArrayType) storage.host.set(data as never);
      else bytesOf(storage.host).set(bytesOf(data));
    } else {
      storage.upload(data);
    }
    return this.wrap({ shape: [...shape], dtype }, storage);
  }

  async fromHostAsync(data: HostArray, shape: Shape, dtype: DType): Promise<Value> {
    if (data.byteLength < MIN_ASYNC_BYTES) return this.fromHost(data, shape, dtype);
    checkData(data, shape, dtype);
    const storage = new Storage(this.device, data.byteLength);
    storage.buffer = this.device.allocate(data.byteLength, true);
    const value = this.wrap({ shape: [...shape], dtype }, storage);
    try {
      await this.device.uploadAsync(storage.buffer, bytesOf(data));
      return value;
    } catch (error) {
      this.ledger.dropHandle(value);
      throw error;
    }
  }

  /** A held value whose elements are `storage`. */
  wrap(type: TensorType, storage: Storage): Value {
    const value = parameter(type);
    const cell = new Cell(this.ledger);
    cell.storage = storage;
    cell.site = siteOfData(value, storage);
    value.record = cell;
    this.ledger.addHandle(value);
    return value;
  }

  /** A held value whose elements are those of `storage`, a `type`, transposed. They are moved only if they are read. */
  wrapTransposed(type: TensorType, storage: Storage, order: readonly number[]): Value {
    const stored = parameter(type);
    const [source, cell] = [new Cell(this.ledger), new Cell(this.ledger)];
    source.storage = storage;
    stored.record = source;
    const shape = order.map((axis) => type.shape[axis]);
    const view = new Value({ kind: 'transpose', order }, [stored], shape, type.dtype);
    cell.isView = true;
    view.record = cell;
    this.ledger.addHandle(view);
    return view;
  }

  /** Adds a handle to `value`, first taking in whatever is new on the way to it. */
  hold(value: Value): Value {
    if (cellOf(value)?.alive) checkUsable(value, this.ledger);
    else this.admit(value);
    this.ledger.addHandle(value);
    return value;
  }

  /** Gives elements to a value whose site is not the device. */
  settleOnHost(value: Value): void {
    this.adopt(value, this.hostStorage(computeOnHost(value)));
  }

  private admit(root: Value): void {
    for (const value of traverse([root], isSettled)) {
      if (isSettled(value) || value.op.kind === 'parameter') checkUsable(value, this.ledger);
      else this.enter(value);
    }
    this.keepOnHost(root);
  }

  private enter(value: Value): void {
    const cell = new Cell(this.ledger);
    value.record = cell;
    if (value.op.kind === 'check') this.checkOnHost(value, value.op.message);
    const source = value.op.kind === 'reshape' ? cellOf(value.inputs[0]).storage : undefined;
    if (!value.symbolic && (source || value.size === 0)) {
      this.adopt(value, source ?? this.hostStorage(new (arrayTypeOf(value.dtype))(0)));
      return;
    }
    cell.site = siteOf(value);
    for (const input of value.inputs) {
      cell.trace ??= cellOf(input).trace;
      if (cell.site === 'device') this.keepOnHost(input);
    }
  }

  private checkOnHost(value: Value, message: string): void {
    const [checked, passes] = value.inputs;
    if (cellOf(passes).site === 'device') return;
    if (!computeOnHost(passes)[0]) throw new SinterError('INDEX_OUT_OF_RANGE', message);
    value.op = RESHAPE;
    value.inputs = [checked];
  }

  private keepOnHost(value: Value): void {
    const { site, storage } = cellOf(value);
    if (site === 'host' && !storage) this.settleOnHost(value);
  }

  private hostStorage(data: HostArray): Storage {
    const storage = new Storage(this.device, data.byteLength);
    storage.host = data;
    return storage;
  }

  private adopt(value: Value, storage: Storage): void {
    this.ledger.settle(value, storage);
    cellOf(value).site = siteOfData(value, storage);
  }
}
