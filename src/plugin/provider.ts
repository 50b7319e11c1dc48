import type { Diagnostic } from './diagnostic.ts';
import type { Attributes, Draft, Known } from '../model/schema.ts';

/** One call from Terraform. */
export interface Call {
  /** Aborted by StopProvider, by Shutdown, and when Terraform drops the call. */
  readonly signal: AbortSignal;
  report(diagnostic: Diagnostic): void;
}

export interface Block<A extends Attributes> {
  readonly description: string;
  readonly attributes: A;
  /** Rules across attributes. Each attribute's own `check` has run by then. */
  validate?(config: Draft<A>, call: Call): void;
  /** Has the last word on each result, after the user's own text has been put back into it. */
  conceal?(values: Draft<A>): Draft<A>;
}

export interface DataSource<A extends Attributes = Attributes> extends Block<A> {
  read(config: Known<A>, call: Call): Promise<Known<A>>;
}

/** Values with the provider's private data, which Terraform keeps beside them and never shows. */
export interface WithPrivate<Values> {
  readonly values: Values;
  readonly private?: string;
}

export interface Resource<A extends Attributes = Attributes> extends Block<A> {
  /** The computed attributes that a state of an earlier version lacks. */
  upgrade?(state: Known<A>): Partial<Known<A>>;
  /** Called whenever Terraform loads the resource from its state (UpgradeResourceState). */
  load?(state: Known<A>, call: Call): Promise<void>;
  read(state: WithPrivate<Known<A>>, call: Call): Promise<WithPrivate<Known<A>>>;
  /** Plans a creation (no `prior`) or an update. */
  plan(
    change: {
      readonly config: Draft<A>;
      readonly prior?: WithPrivate<Known<A>>;
      /** In the second half of a replacement, the private data that the first half planned. */
      readonly replaced?: string;
    },
    call: Call,
  ): Promise<WithPrivate<Draft<A>> & { readonly replaceFor?: readonly string[] }>;
  /** Throws to refuse a deletion. It is not called for a replacement. */
  planDeletion?(prior: WithPrivate<Known<A>>, call: Call): Promise<void>;
  /** If this throws, the state keeps `prior`. */
  apply(
    change: { readonly config: Known<A>; readonly planned: WithPrivate<Draft<A>>; readonly prior?: Known<A> },
    call: Call,
  ): Promise<WithPrivate<Known<A>>>;
  delete?(state: Known<A>, call: Call): Promise<void>;
}

export interface EphemeralResource<A extends Attributes = Attributes> extends Block<A> {
  open(config: Draft<A>, call: Call): Promise<WithPrivate<Draft<A>>>;
  close(privateData: string | undefined, call: Call): Promise<void>;
}

export interface Provider<A extends Attributes = Attributes> extends Block<A> {
  readonly dataSources: Readonly<Record<string, DataSource>>;
  readonly resources: Readonly<Record<string, Resource>>;
  readonly ephemeralResources: Readonly<Record<string, EphemeralResource>>;
  /** Runs before GetProviderSchema is answered: the one call that every command makes. */
  prepare(call: Call): Promise<void>;
  /** Runs while Terraform reads that answer. It never rejects. */
  workAhead(): Promise<void>;
  configure(config: Draft<A>, terraformVersion: string, call: Call): Promise<void>;
  /** Words whatever a call threw. */
  diagnose(error: unknown): Diagnostic;
}
