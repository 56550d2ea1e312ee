/** Gives each item to the first hand that is free. A hand works on one item at a time. */
export async function shareOut<Hand, Item>(
  hands: readonly Hand[],
  items: readonly Item[],
  work: (hand: Hand, item: Item) => Promise<void>,
): Promise<void> {
  const queue = items.values();
  await Promise.all(
    hands.map(async (hand) => {
      for (const item of queue) await work(hand, item);
    }),
  );
}
