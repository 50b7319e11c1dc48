// The core alone: forge's index also loads its TLS, SSH and further ciphers.
declare module 'node-forge/lib/forge.js' {
  export { default } from 'node-forge';
}
declare module 'node-forge/lib/pki.js';
