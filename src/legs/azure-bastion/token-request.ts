import type { Transport } from '../cloud/transport.ts';
import type { AzureEndpoints } from './spec.ts';

export interface AzureToken {
  readonly token: string;
  readonly expiration?: Date;
}

export interface TokenRequest {
  readonly transport: Transport;
  readonly endpoints: AzureEndpoints;
  readonly scope: string;
  /** For the form that an application posts. */
  readonly extraFields?: Record<string, string>;
  readonly secrets: readonly string[];
}
