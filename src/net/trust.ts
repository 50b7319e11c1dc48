// Whom a TLS client trusts, as plain JSON for a leg's spec. `tls.ts` acts on it.
import { type Machine, variable } from '../system/machine.ts';
import { absolutePath, pathsOf } from '../system/paths.ts';

/** Each source adds certificates to one pool. Any certificate in it is trusted, also one that is no root. */
export interface TlsTrust {
  readonly pem?: string;
  /** Files in PEM, each of which must be readable. */
  readonly files?: readonly string[];
  /** The system's store. As in Go, `file` replaces its usual bundle, and `folders` its usual folders. */
  readonly system?: { readonly file?: string; readonly folders?: readonly string[] };
  /** Nothing is checked. */
  readonly insecure?: boolean;
}

/** What Go trusts when it is given no authority. */
export function systemTrust(machine: Machine): TlsTrust {
  const folders = variable(machine, 'SSL_CERT_DIR')?.split(pathsOf(machine).delimiter);
  return {
    system: {
      file: absolute(variable(machine, 'SSL_CERT_FILE'), machine)[0],
      folders: folders?.flatMap((folder) => absolute(folder, machine)),
    },
  };
}

/** For proxies and cloud APIs, whose traffic a company may inspect: `systemTrust`, and NODE_EXTRA_CA_CERTS. */
export function usualTrust(machine: Machine): TlsTrust {
  return { ...systemTrust(machine), files: absolute(variable(machine, 'NODE_EXTRA_CA_CERTS'), machine) };
}

function absolute(path: string | undefined, machine: Machine): string[] {
  const found = path && absolutePath(path, machine);
  return found ? [found] : [];
}
