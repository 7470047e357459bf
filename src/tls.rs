//! TLS settings for both sides, from PEM files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hyper_rustls::ConfigBuilderExt;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use crate::policy::{Identity, Masters, MesosConfig, ProxyConfig};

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
pub(crate) fn server(config: &ProxyConfig) -> Result<Option<Arc<ServerConfig>>, Error> {
    let Some(identity) = &config.identity else { return Ok(None) };
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.map_err(fault(&identity.cert_file, "no TLS version is available"))?;
    let builder = match &config.client_ca_file {
        None => builder.with_no_client_auth(),
        Some(file) => {
            let verifier =
                WebPkiClientVerifier::builder_with_provider(roots(file)?.into(), provider()).build();
            builder.with_client_cert_verifier(verifier.map_err(fault(file, "unusable CA"))?)
        }
    };
    let (chain, key) = read_identity(identity)?;
    let server = builder.with_single_cert(chain, key).map_err(mismatch(identity))?;
    Ok(Some(server.into()))
}

pub(crate) fn client(config: &MesosConfig) -> Result<ClientConfig, Error> {
    let uses_tls = matches!(&config.masters, Masters::List(list) if list.iter().any(|master| master.tls));
    let system = Path::new("the system's certificate store");
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.map_err(fault(system, "no TLS version is available"))?;
    let builder = match &config.ca_file {
        Some(file) => builder.with_root_certificates(roots(file)?),
        None if uses_tls => {
            builder.with_native_roots().map_err(fault(system, "set mesos.ca_file instead"))?
        }
        None => builder.with_root_certificates(RootCertStore::empty()),
    };
    let Some(identity) = &config.identity else { return Ok(builder.with_no_client_auth()) };
    let (chain, key) = read_identity(identity)?;
    builder.with_client_auth_cert(chain, key).map_err(mismatch(identity))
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
) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), Error> {
    let key = PrivateKeyDer::from_pem_file(&identity.key_file)
        .map_err(unquoted("it holds no unencrypted key in PEM format"));
    Ok((certificates(&identity.cert_file)?, key.map_err(fault(&identity.key_file, "cannot read the key"))?))
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let list = CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let list =
        list.map_err(unquoted("it is not in PEM format")).map_err(fault(file, "cannot read certificates"))?;
    if list.is_empty() {
        Err(fault(file, "cannot read certificates")("it holds none in PEM format"))
    } else {
        Ok(list)
    }
}

/// Errors in the format quote the file, which may hold a key.
fn unquoted(otherwise: &str) -> impl FnOnce(pem::Error) -> String {
    move |error| match error {
        pem::Error::Io(error) => error.to_string(),
        _ => otherwise.into(),
    }
}

fn roots(file: &Path) -> Result<RootCertStore, Error> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(file)? {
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
            assert_eq!(read_identity(&identity).unwrap_err().to_string(), expected);
        }
    }
}
