import type { Attempt } from '../../dial/attempt.ts';
import type { AwsClient } from './client.ts';
import { type Fields, fieldsOf, stringOrEmpty } from '../cloud/json.ts';

export type Filter = readonly [name: string, ...values: string[]];

/** The `item` elements of a set, of which the parser makes a list only if there are several. */
export function itemsOf(set: unknown): Fields[] {
  return [fieldsOf(set).item ?? []].flat().map(fieldsOf);
}

/** The items of `set` on all pages of a Describe call. */
export async function describe(
  client: AwsClient,
  call: { name: string; set: string; input?: Record<string, string>; filters?: readonly Filter[] },
  attempt: Attempt,
): Promise<Fields[]> {
  const input = { ...call.input };
  for (const [index, [name, ...values]] of (call.filters ?? []).entries()) {
    input[`Filter.${index + 1}.Name`] = name;
    // EC2 takes these for wildcards.
    for (const [at, value] of values.entries())
      input[`Filter.${index + 1}.Value.${at + 1}`] = value.replace(/[*?\\]/g, '\\$&');
  }
  const items: Fields[] = [];
  do {
    const page = await client.callEc2(call.name, input, attempt);
    items.push(...itemsOf(page[call.set]));
    input.NextToken = stringOrEmpty(page.nextToken);
  } while (input.NextToken);
  return items;
}
