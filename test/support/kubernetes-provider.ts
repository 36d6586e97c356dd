/** The entries of a Kubernetes provider and of a Namespace that it has made. */
export function providerInUse(name: string, inputs: object, options = {}) {
  const entry = (type: string) => ({ urn: `urn:pulumi:dev::lab::${type}::${name}`, type, custom: true, id: name });
  const provider = { ...entry("pulumi:providers:kubernetes"), inputs, outputs: inputs, ...options };
  return [provider, { ...entry("kubernetes:core/v1:Namespace"), outputs: {}, provider: `${provider.urn}::${name}` }];
}
