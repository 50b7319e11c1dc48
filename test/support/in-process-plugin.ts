// The real provider within the test's process, called as Terraform calls it, but without gRPC.
import type { Owner } from '../../src/model/lease.ts';
import type { Attributes } from '../../src/model/schema.ts';
import { blockNamed } from '../../src/plugin/exchange.ts';
import { tfplugin6 as wire } from '../../src/plugin/generated/messages.cjs';
import { addProviderService } from '../../src/plugin/provider-service.ts';
import type { Provider } from '../../src/plugin/provider.ts';
import type { Rpc } from '../../src/plugin/rpc.ts';
import { decodeValues, type Encoded, encodeValues, type Values } from '../../src/plugin/values.ts';
import { ProviderContext } from '../../src/provider/context.ts';
import { jumphostProvider } from '../../src/provider/provider.ts';
import type { Machine } from '../../src/system/machine.ts';
import { machineWith } from './machine.ts';

/** What Terraform keeps of a block from one call to the next. */
export interface KeptBlock {
  readonly values: Values | null;
  readonly privateText: string;
}

type Response = wire.IDiagnosticsResponse &
  Partial<Record<'state' | 'result' | 'newState' | 'plannedState', Encoded>> &
  Partial<Record<'privateData' | 'plannedPrivate', Uint8Array>>;
type Answer = (request: object, context: { signal: AbortSignal }) => Promise<Response>;

/** A plugin's owner is its parent process and its HOME is the user's, and neither must be the test's. */
class ContextOfRun extends ProviderContext {
  readonly #run: Owner;
  readonly #machine = machineWith();

  constructor(run: Owner) {
    super(false);
    this.#run = run;
  }

  override get machine(): Machine {
    return this.#machine;
  }

  override owner(): Promise<Owner> {
    return Promise.resolve(this.#run);
  }
}

function kept(attributes: Attributes, values: Encoded | undefined, privateData?: Uint8Array): KeptBlock {
  return { values: decodeValues(values, attributes), privateText: Buffer.from(privateData ?? []).toString() };
}

/** One plugin of a run, for blocks of one type. A call that answers with an error throws it. */
export class InProcessPlugin {
  readonly warnings: string[] = [];
  readonly #answers = new Map<string, Answer>();
  readonly #provider: Provider;
  readonly #typeName: string;

  constructor(run: Owner, typeName: string) {
    this.#provider = jumphostProvider(new ContextOfRun(run));
    this.#typeName = typeName;
    const serve = ({ path }: { path: string }, answer: Answer): void => void this.#answers.set(path, answer);
    addProviderService({ serve, serveEmptyStream: () => undefined } as unknown as Rpc, this.#provider);
  }

  async configure(settings: object, terraformVersion = '1.15.5'): Promise<void> {
    const config = encodeValues(settings, this.#provider.attributes);
    await this.#call('ConfigureProvider', { config, terraformVersion });
  }

  async readData(config: object): Promise<Values | null> {
    const { attributes } = blockNamed(this.#provider.dataSources, this.#typeName);
    const { state } = await this.#call('ReadDataSource', { config: encodeValues(config, attributes) });
    return decodeValues(state, attributes);
  }

  async openEphemeral(config: object): Promise<KeptBlock> {
    const { attributes } = blockNamed(this.#provider.ephemeralResources, this.#typeName);
    const opened = await this.#call('OpenEphemeralResource', { config: encodeValues(config, attributes) });
    return kept(attributes, opened.result, opened.privateData);
  }

  async closeEphemeral({ privateText }: KeptBlock): Promise<void> {
    await this.#call('CloseEphemeralResource', { privateData: Buffer.from(privateText) });
  }

  async read(state: KeptBlock): Promise<KeptBlock> {
    const { newState, privateData } = await this.#call('ReadResource', {
      currentState: this.#encode(state.values),
      privateData: Buffer.from(state.privateText),
    });
    return kept(this.#resourceAttributes, newState, privateData);
  }

  /** A null `config` plans the deletion. */
  async plan(config: object | null, prior?: KeptBlock): Promise<KeptBlock> {
    const { plannedState, plannedPrivate } = await this.#call('PlanResourceChange', {
      config: this.#encode(config),
      proposedNewState: this.#encode(config),
      priorState: this.#encode(prior?.values ?? null),
      priorPrivate: Buffer.from(prior?.privateText ?? ''),
    });
    return kept(this.#resourceAttributes, plannedState, plannedPrivate);
  }

  async apply(config: object | null, planned: KeptBlock, prior?: KeptBlock): Promise<KeptBlock> {
    const { newState, privateData } = await this.#call('ApplyResourceChange', {
      config: this.#encode(config),
      plannedState: this.#encode(planned.values),
      plannedPrivate: Buffer.from(planned.privateText),
      priorState: this.#encode(prior?.values ?? null),
    });
    return kept(this.#resourceAttributes, newState, privateData);
  }

  get #resourceAttributes(): Attributes {
    return blockNamed(this.#provider.resources, this.#typeName).attributes;
  }

  #encode(values: object | null): Encoded {
    return encodeValues(values, this.#resourceAttributes);
  }

  async #call(method: string, request: object): Promise<Response> {
    const answer = this.#answers.get(`/tfplugin6.Provider/${method}`);
    if (!answer) throw new Error(`The provider does not serve ${method}.`);
    const { signal } = new AbortController();
    const response = await answer({ typeName: this.#typeName, ...request }, { signal });
    for (const { severity, summary, detail } of response.diagnostics ?? []) {
      const text = `${summary}: ${detail}`;
      if (severity === wire.Diagnostic.Severity.ERROR) throw new Error(text);
      this.warnings.push(text);
    }
    return response;
  }
}
