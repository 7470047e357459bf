//! TLS settings for both sides, from PEM files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hyper_rustls::ConfigBuilderExt;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use crate::config::{Config, Identity, Masters, MesosConfig, ProxyConfig};
use crate::util::small_file::Content;

pub(crate) type ReadFile<'a> = &'a mut dyn FnMut(&Path) -> Content;

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", file.display())]
pub(crate) struct Error {
    file: PathBuf,
    cause: String,
}

fn fault<E: ToString>(file: &Path, what: &str) -> impl FnOnce(E) -> Error {
    move |error| Error { file: file.into(), cause: format!("{what}: {}", error.to_string()) }
}

/// `None` if the gate serves plain HTTP.
pub(crate) fn server(config: &ProxyConfig, read: ReadFile<'_>) -> Result<Option<Arc<ServerConfig>>, Error> {
    let Some(identity) = &config.identity else { return Ok(None) };
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.map_err(fault(&identity.cert_file, "no TLS version is available"))?;
    let builder = match &config.client_ca_file {
        None => builder.with_no_client_auth(),
        Some(file) => {
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots(file, read)?.into(), provider()).build();
            builder.with_client_cert_verifier(verifier.map_err(fault(file, "unusable CA"))?)
        }
    };
    let (chain, key) = read_identity(identity, read)?;
    let server = builder.with_single_cert(chain, key).map_err(mismatch(identity))?;
    Ok(Some(server.into()))
}

pub(crate) fn client(config: &MesosConfig, read: ReadFile<'_>) -> Result<ClientConfig, Error> {
    let uses_tls = matches!(&config.masters, Masters::List(list) if list.iter().any(|master| master.tls));
    let system = Path::new("the system's certificate store");
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.map_err(fault(system, "no TLS version is available"))?;
    let builder = match &config.ca_file {
        Some(file) => builder.with_root_certificates(roots(file, read)?),
        None if uses_tls => {
            builder.with_native_roots().map_err(fault(system, "set mesos.ca_file instead"))?
        }
        None => builder.with_root_certificates(RootCertStore::empty()),
    };
    let Some(identity) = &config.identity else { return Ok(builder.with_no_client_auth()) };
    let (chain, key) = read_identity(identity, read)?;
    builder.with_client_auth_cert(chain, key).map_err(mismatch(identity))
}

/// For a standby's connections to the active gate, whose certificate is taken to be issued as its own is.
pub(crate) fn peer(Config { proxy, mesos, .. }: &Config, read: ReadFile<'_>) -> Result<ClientConfig, Error> {
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.map_err(fault(Path::new("proxy.tls"), "no TLS version is available"))?;
    let mut trusted = RootCertStore::empty();
    let (Some(identity), Some(_)) = (&proxy.identity, &proxy.election) else {
        return Ok(builder.with_root_certificates(trusted).with_no_client_auth());
    };
    let (chain, key) = read_identity(identity, read)?;
    trusted.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    trusted.add_parsable_certificates(chain.iter().skip(1).cloned());
    for file in mesos.ca_file.iter().chain(&proxy.client_ca_file) {
        trusted.add_parsable_certificates(certificates(file, read)?);
    }
    builder.with_root_certificates(trusted).with_client_auth_cert(chain, key).map_err(mismatch(identity))
}

// ring lacks post-quantum key exchange, which the OpenSSL of a Mesos master does not offer either.
#[allow(deprecated)]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn mismatch(identity: &Identity) -> impl FnOnce(rustls::Error) -> Error {
    fault(&identity.key_file, "this key does not go with the certificate")
}

fn read_identity(
    identity: &Identity,
    read: ReadFile<'_>,
) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), Error> {
    let chain = certificates(&identity.cert_file, read)?;
    let key = read(&identity.key_file).and_then(|bytes| {
        PrivateKeyDer::from_pem_slice(&bytes).map_err(|_| "it holds no unencrypted key in PEM format".into())
    });
    Ok((chain, key.map_err(fault(&identity.key_file, "cannot read the key"))?))
}

/// The parser's own errors quote the file, which may hold a key.
fn certificates(file: &Path, read: ReadFile<'_>) -> Result<Vec<CertificateDer<'static>>, Error> {
    let list = read(file).and_then(|bytes| {
        let list: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&bytes).collect();
        list.map_err(|_| "it is not in PEM format".into())
    });
    let list = list.map_err(fault(file, "cannot read certificates"))?;
    if list.is_empty() {
        Err(fault(file, "cannot read certificates")("it holds none in PEM format"))
    } else {
        Ok(list)
    }
}

fn roots(file: &Path, read: ReadFile<'_>) -> Result<RootCertStore, Error> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(file, read)? {
        roots.add(certificate).map_err(fault(file, "unusable CA"))?;
    }
    Ok(roots)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_malformed_file_is_named_without_being_quoted() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for text in ["-----BEGIN hunter2\n", "-----BEGIN hunter2-----\n"] {
            std::fs::write(&file, text).unwrap();
            let identity = Identity { cert_file: file.path().into(), key_file: file.path().into() };
            let expected =
                format!("{}: cannot read certificates: it is not in PEM format", file.path().display());
            assert_eq!(
                read_identity(&identity, &mut crate::util::small_file::read).unwrap_err().to_string(),
                expected
            );
        }
    }
}
