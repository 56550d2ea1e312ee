export interface PageBindings {
  /**
   * Has the system give memory to every page of `array`, on other threads, and changes none of its bytes. The first
   * write to a new array otherwise takes several times as long as a copy.
   */
  touchPages(array: Uint8Array): Promise<void>;
}
