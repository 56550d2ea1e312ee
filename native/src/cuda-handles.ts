declare const brand: unique symbol;

/** An opaque object of the addon's, freed when it is collected. */
export interface Handle<Name> {
  readonly [brand]: Name;
}

/** One GPU's stream and memory pool. */
export type GpuHandle = Handle<'gpu'>;
/** A loaded kernel, or a library's plan. */
export type TaskHandle = Handle<'task'>;
/** The ways in which a library offers to compute one operation, best guess first. */
export type ChoicesHandle = Handle<'choices'>;
export type ReplayHandle = Handle<'replay'>;
export type DownloadHandle = Handle<'download'>;
