/** Of every buffer, in bytes. */
export const ALIGNMENT = 256;

export const alignUp = (bytes: number, alignment = ALIGNMENT): number => Math.ceil(bytes / alignment) * alignment;
