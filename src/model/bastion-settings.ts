export const HOST_KEY_POLICIES = ['remember', 'accept-new', 'strict', 'insecure'] as const;
export type HostKeyPolicy = (typeof HOST_KEY_POLICIES)[number];

/** One hop as the user wrote it. Null and absent both mean "not set". */
export interface HopSettings {
  readonly hostname?: string | null;
  readonly port?: number | null;
  readonly username?: string | null;
  readonly password?: string | null;
  readonly private_key?: string | null;
  readonly private_key_file?: string | null;
  readonly passphrase?: string | null;
  readonly certificate?: string | null;
  readonly certificate_file?: string | null;
  readonly use_agent?: boolean | null;
  readonly agent_socket?: string | null;
  readonly host_key?: string | null;
  readonly known_hosts_file?: string | null;
  readonly host_key_policy?: string | null;
}

/**
 * The provider block, or a tunnel's `bastion`, as the user wrote it. The nested blocks of legs, such as `aws_ssm`,
 * stand beside these under their own names.
 */
export interface BastionSettings extends HopSettings {
  readonly fallback_hostnames?: readonly string[] | null;
  readonly via?: readonly HopSettings[] | null;
  readonly proxy_command?: readonly string[] | null;
  readonly before_connect_command?: readonly string[] | null;
  readonly command_env?: Readonly<Record<string, string>> | null;
  readonly proxy_url?: string | null;
  readonly ssh_config_file?: string | null;
  readonly connect_timeout?: string | null;
  readonly retry_login?: boolean | null;
  readonly keepalive_interval?: string | null;
  readonly linger?: string | null;
}

/** The `JUMPHOST_` variables apply to the provider block, and never to a tunnel's own `bastion`. */
export type SettingsSource = 'provider' | 'bastion';

export const ACCESS_LEVELS = ['machine', 'user', 'run'] as const;
export type Access = (typeof ACCESS_LEVELS)[number];

/** What the provider block says of the machine, as the user wrote it. */
export interface MachineSettings {
  readonly access?: string | null;
  readonly direct?: boolean | null;
}
