import { serialization, type Tensor } from '@tensorflow/tfjs-core';

/** A weight of a layer. */
export interface Weight {
  read(): Tensor;
  write(value: Tensor): unknown;
}

export interface CallOptions {
  readonly training?: boolean | null;
  readonly mask?: Tensor | Tensor[] | null;
  readonly initialState?: Tensor[] | null;
}

/** The little that every helper needs of tfjs-layers, which is not a dependency. */
export interface Layer {
  readonly name: string;
  call(inputs: Tensor | Tensor[], options: CallOptions): Tensor | Tensor[];
  invokeCallHook(inputs: Tensor | Tensor[], options: CallOptions): void;
}

export interface Activation {
  apply(x: Tensor): Tensor;
}

type Listener = (prototype: object) => void;

const prototypes = new Map<string, object>();
const names = new Map<object, string>();
const listeners = new Map<string, Listener[]>();

/** tfjs-layers registers its classes as it is imported, so a later class of the same name is a user's. */
function meet(name: string, prototype: object): void {
  if (prototypes.has(name)) return;
  prototypes.set(name, prototype);
  names.set(prototype, name);
  for (const listener of listeners.get(name) ?? []) listener(prototype);
}

/** Follows tfjs's register of classes: those that are there now, and those that an import adds later. */
export function watchClasses(): void {
  const { SerializationMap } = serialization;
  for (const [name, [type]] of Object.entries(SerializationMap.getMap().classNameMap)) meet(name, type.prototype);
  const register = SerializationMap.register.bind(SerializationMap);
  SerializationMap.register = (type) => {
    register(type);
    meet(type.className, type.prototype);
  };
}

/** Calls `listener` with the prototype of the class that tfjs-layers has under `name`, once there is one. */
export function whenRegistered<Instance>(name: string, listener: (prototype: Instance) => void): void {
  listeners.set(name, [...(listeners.get(name) ?? []), listener as Listener]);
  const prototype = prototypes.get(name);
  if (prototype) listener(prototype as Instance);
}

/** The registered name of the class that `instance` has. A subclass does not pass for its parent. */
export const exactClassOf = (instance: object): string | undefined => names.get(Object.getPrototypeOf(instance));
