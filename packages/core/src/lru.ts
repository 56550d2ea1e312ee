/** A map that holds at most `limit` entries, and drops the one used longest ago. */
export class Lru<Key, Item> {
  private readonly items = new Map<Key, Item>();

  constructor(
    private readonly limit: number,
    private readonly drop?: (item: Item) => void,
  ) {}

  get size(): number {
    return this.items.size;
  }

  get(key: Key): Item | undefined {
    const item = this.items.get(key);
    if (item !== undefined) {
      this.items.delete(key);
      this.items.set(key, item);
    }
    return item;
  }

  set(key: Key, item: Item): Item {
    this.delete(key);
    this.items.set(key, item);
    if (this.items.size > this.limit) this.delete(this.items.keys().next().value as Key);
    return item;
  }

  /** The entry for `key`, made first if there is none. */
  obtain(key: Key, make: () => Item): Item {
    return this.get(key) ?? this.set(key, make());
  }

  delete(key: Key): void {
    const item = this.items.get(key);
    if (this.items.delete(key)) this.drop?.(item as Item);
  }

  clear(): void {
    for (const key of [...this.items.keys()]) this.delete(key);
  }
}
