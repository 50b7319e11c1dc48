import type { LegSpec } from '../../model/route.ts';

export const GCP_IAP = 'gcp-iap';
export const BLOCK = 'gcp_iap';
export const DEFAULT_UNIVERSE = 'googleapis.com';

export interface InstancePlace {
  readonly project: string;
  readonly zone: string;
  readonly instance: string;
  readonly interface: string;
}

export interface GroupPlace {
  readonly project: string;
  readonly region: string;
  readonly network: string;
  readonly group: string;
}

/** An access token or a credentials file. A file is read again at each renewal. */
export type CredentialSource = {
  /** The setting or variable, for messages. */
  readonly label: string;
  readonly holds: 'token' | 'json';
  /** It is gcloud's own file, which need not exist. */
  readonly isOptional?: boolean;
} & ({ readonly text: string } | { readonly path: string });

/** Google's Identity-Aware Proxy. As a carrier to an instance, it leads there whatever the hop is called. */
export interface IapSpec extends LegSpec {
  readonly kind: typeof GCP_IAP;
  /** Its members are named as in the relay's query. */
  readonly place: InstancePlace | GroupPlace;
  /** Without one, the metadata server is asked. */
  readonly source?: CredentialSource;
  /** What an `external_account` file needs of this run, which the sidecar would not have. */
  readonly external?: { readonly cwd?: string; readonly env?: Readonly<Record<string, string>> };
  readonly impersonation?: { readonly account: string; readonly delegates: readonly string[] };
  readonly universe: string;
  /** Each ends in a slash. */
  readonly endpoints: Readonly<
    Record<'relay' | 'compute' | 'osLogin' | 'iamCredentials' | 'metadata', string>
  >;
  readonly requestReason?: string;
  readonly osLogin: boolean;
  readonly account?: string;
  /** How often each WebSocket is pinged; 0 for never. */
  readonly keepaliveMs: number;
  readonly env: Readonly<Record<string, string>>;
}

/** The resource's name in Google's APIs. */
export function pathOf(place: InstancePlace | GroupPlace): string {
  return 'group' in place
    ? `projects/${place.project}/iap_tunnel/locations/${place.region}/destGroups/${place.group}`
    : `projects/${place.project}/zones/${place.zone}/instances/${place.instance}`;
}
