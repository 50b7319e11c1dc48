import type { Command, LegSpec } from '../../model/route.ts';
import type { TlsTrust } from '../../net/trust.ts';
import type { ProxyTls } from '../proxy/spec.ts';

export const KUBERNETES = 'kubernetes';

/** A secret given as text, or as a file that is read again whenever it may have been renewed. */
export type TextOrFile = { readonly text: string } | { readonly path: string };

export interface ExecPlugin {
  /** Its environment already has KUBERNETES_EXEC_INFO. */
  readonly command: Command;
  readonly apiVersion: string;
  readonly installHint?: string;
}

export interface ClusterLogin {
  readonly token?: TextOrFile;
  /** Serves while the file of `token` is missing or empty. */
  readonly spareToken?: string;
  readonly certificate?: { readonly certificate: TextOrFile; readonly key: TextOrFile };
  /** `user:password` */
  readonly basic?: string;
  /** Never set beside one of the above, which kubectl prefers. */
  readonly exec?: ExecPlugin;
  /** The `Impersonate-` headers. */
  readonly impersonation: Readonly<Record<string, readonly string[]>>;
}

/** The API server of a cluster, and how to log in to it. */
export interface KubernetesSpec extends LegSpec {
  readonly kind: typeof KUBERNETES;
  /** A URL with no slash at its end. */
  readonly server: string;
  /** The name that its certificate must carry. */
  readonly serverName: string;
  readonly trust: TlsTrust;
  readonly login: ClusterLogin;
  /** The proxy that the block or the kubeconfig names. kubectl checks the kubeconfig's as it checks the server. */
  readonly proxy?: { readonly url: string; readonly tls?: ProxyTls };
  /** 0 sends no probes. */
  readonly keepaliveMs: number;
}
