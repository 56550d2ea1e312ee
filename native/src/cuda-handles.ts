declare const brand: unique symbol;

/** An opaque object of the addon's, freed when it is collected. */
export interface Handle<Name> {
  readonly [brand]: Name;
}

/** A GPU's context, streams and memory pool, until `openGpu` takes them. */
export type ContextHandle = Handle<'context'>;
/** An open GPU. */
export type GpuHandle = Handle<'gpu'>;
/** A loaded kernel, or a library's plan. */
export type TaskHandle = Handle<'task'>;
/** The ways in which a library can compute one operation, best guess first. */
export type ChoicesHandle = Handle<'choices'>;
export type ReplayHandle = Handle<'replay'>;
export type TimingHandle = Handle<'timing'>;
/** A point in the GPU's stream. */
export type EventHandle = Handle<'event'>;
export type DownloadHandle = Handle<'download'>;
