/** A map that holds at most `limit` entries, and drops the one used longest ago. */
export class Lru<Key, Item> {
  private readonly items = new Map<Key, Item>();
  private newest: Key | undefined;

  constructor(
    private readonly limit: number,
    private readonly drop?: (item: Item) => void,
  ) {}

  get size(): number {
    return this.items.size;
  }

  has(key: Key): boolean {
    return this.items.has(key);
  }

  get(key: Key): Item | undefined {
    const item = this.items.get(key);
    if (item !== undefined && key !== this.newest) {
      this.items.delete(key);
      this.items.set(key, item);
      this.newest = key;
    }
    return item;
  }

  set(key: Key, item: Item): Item {
    this.delete(key);
    this.items.set(key, item);
    this.newest = key;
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
