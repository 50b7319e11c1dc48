const INSTANCE_KEY = /\[(?:\d+|"(?:[^"\\]|\\.)*")\]/g;

/** Whether a provider configuration's address names this provider, from whichever registry. */
export function isOurs(provider: string): boolean {
  return provider.includes('/jumphost"]');
}

/** An address without the keys of `count` and `for_each`, which is how a state writes dependencies. */
export function blockAddressOf(address: string): string {
  return address.replace(INSTANCE_KEY, '');
}

export function modeOf(address: string): 'managed' | 'data' | 'ephemeral' {
  const [first] = blockAddressOf(address)
    .replace(/^(?:module\.[^.]+\.)+/, '')
    .split('.');
  return first === 'data' || first === 'ephemeral' ? first : 'managed';
}

export function typeOf(address: string): string {
  return blockAddressOf(address).split('.').at(-2) ?? '';
}
