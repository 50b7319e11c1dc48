import { PROXY_VARIABLES } from '../../system/env-proxy.ts';
import { type Machine, variable } from '../../system/machine.ts';
import { absolutePath, pathsOf } from '../../system/paths.ts';

const TRUST_VARIABLES = ['NODE_EXTRA_CA_CERTS', 'SSL_CERT_DIR', 'SSL_CERT_FILE'];

/** The variables that a `Transport` reads, with paths made absolute for a process in another folder. */
export function networkVariables(machine: Machine): Record<string, string> {
  const { delimiter } = pathsOf(machine);
  const env: Record<string, string> = {};
  for (const name of [...TRUST_VARIABLES, ...PROXY_VARIABLES]) {
    const value = variable(machine, name);
    if (value === undefined) continue;
    const paths = name === 'SSL_CERT_DIR' ? value.split(delimiter).filter(Boolean) : [value];
    env[name] = TRUST_VARIABLES.includes(name)
      ? paths.map((path) => absolutePath(path, machine) ?? path).join(delimiter)
      : value;
  }
  return env;
}
