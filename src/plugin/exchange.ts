import { checkStrays, checkValues } from './check-values.ts';
import type { Diagnostic } from './diagnostic.ts';
import type { Block, Call } from './provider.ts';
import { asKnown, type Attributes, type Draft, type Known } from '../model/schema.ts';
import { asWritten, tidied } from '../model/tidy.ts';
import { decodeValues, encodeValues, decodeUtf8, type Encoded, type Values } from './values.ts';

/** Ends a call whose reasons are already worded. */
export class RefusedCall extends Error {
  readonly diagnostics: readonly Diagnostic[];

  constructor(diagnostics: readonly Diagnostic[]) {
    super(diagnostics.map(({ summary }) => summary).join('; '));
    this.diagnostics = diagnostics;
  }
}

export function refuse(summary: string, detail: string): never {
  throw new RefusedCall([{ severity: 'error', summary, detail }]);
}

export function blockNamed<B>(blocks: Readonly<Record<string, B>>, typeName: string): B {
  const block = Object.hasOwn(blocks, typeName) ? blocks[typeName] : undefined;
  return (
    block ?? refuse('Unknown block type', `This version of the provider has no ${typeName} of that kind.`)
  );
}

/** Answers one of Terraform's Validate calls. */
export function validate(block: Block<Attributes>, config: Encoded | null | undefined, call: Call): void {
  for (const diagnostic of findings(block, decodeConfig(block, config), call.signal)) call.report(diagnostic);
}

/** Checks again, since a value may have become known after validation. Its warnings were given there. */
export function checkedConfig(
  block: Block<Attributes>,
  config: Encoded | null | undefined,
  call: Call,
): Draft<Attributes> {
  const values = decodeConfig(block, config);
  const errors = findings(block, values, call.signal).filter(({ severity }) => severity === 'error');
  if (errors.length > 0) throw new RefusedCall(errors);
  return tidied(values, block.attributes);
}

/** Encodes what a block made of `written`, which it saw only tidied. */
export function encodeResult(
  block: Block<Attributes>,
  result: object,
  written: Encoded | null | undefined,
): Encoded {
  const { attributes } = block;
  const values = asWritten(result, decodeValues(written, attributes) ?? {}, attributes) as Values;
  return encodeValues(block.conceal?.(values) ?? values, attributes);
}

function findings(block: Block<Attributes>, written: Values, signal: AbortSignal): Diagnostic[] {
  const values = tidied(written, block.attributes);
  const found = checkValues(values, block.attributes);
  // Rules across attributes may rely on each attribute being valid.
  if (found.length === 0) block.validate?.(values, { signal, report: (one) => found.push(one) });
  return [...checkStrays(written, block.attributes), ...found];
}

function decodeConfig({ attributes }: Block<Attributes>, config: Encoded | null | undefined): Values {
  const values = decodeValues(config, attributes);
  if (values === null) throw new Error('Terraform sent no configuration.');
  return values;
}

/** For the calls in which the protocol allows no unknown value. */
export function whollyKnown(draft: Draft<Attributes>): Known<Attributes> {
  const known = asKnown(draft);
  if (known === undefined) throw new Error('Terraform sent an unknown value where all must be known.');
  return known;
}

export function decodePrivate(bytes: Uint8Array): string | undefined {
  return bytes.length > 0 ? decodeUtf8(bytes) : undefined;
}

/** Terraform forgets private data that an answer leaves out, so what a block did not change is sent back. */
export function encodePrivate(changed: string | undefined, received?: Uint8Array): Uint8Array | undefined {
  return changed === undefined ? received : Buffer.from(changed);
}
