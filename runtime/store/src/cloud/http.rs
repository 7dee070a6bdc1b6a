//! The HTTP client of a store. Its own has one time limit for every request, however much that has to send.

use std::env;
use std::time::Duration;

use async_trait::async_trait;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{ClientConfigKey, ClientOptions, Error, Result};
use url::Url;

/// An upload that is larger gets this much time, and a second for each [`SLOWEST_BYTES_PER_SECOND`].
const SMALL_BYTES: usize = 256 << 10;
const SMALL_TIME: Duration = Duration::from_secs(30);
const SLOWEST_BYTES_PER_SECOND: usize = 32 << 10;

const TRIES: u32 = 6;

#[derive(Debug)]
pub(super) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> Result<HttpClient> {
        let usual = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(Clients { usual, options: options.clone(), for_uploads: Default::default() }))
    }
}

#[derive(Debug)]
struct Clients {
    usual: HttpClient,
    options: ClientOptions,
    /// Made when it is first needed, since making a client reads the system's certificates.
    for_uploads: tokio::sync::OnceCell<HttpClient>,
}

#[async_trait]
impl HttpService for Clients {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let bytes = request.body().content_length();
        if bytes <= SMALL_BYTES || request.method() != "PUT" {
            return self.usual.execute(request).await;
        }
        let connect = || async { ReqwestConnector::default().connect(&self.options.clone().with_timeout_disabled()) };
        let client = self.for_uploads.get_or_try_init(connect).await;
        let client = client.map_err(|cause| HttpError::new(HttpErrorKind::Unknown, cause))?;
        let exchange = async {
            let (head, body) = client.execute(request).await?.into_parts();
            Ok(HttpResponse::from_parts(head, body.bytes().await?.into()))
        };
        let limit = SMALL_TIME + Duration::from_secs((bytes / SLOWEST_BYTES_PER_SECOND) as u64);
        tokio::time::timeout(limit, exchange).await.map_err(|cause| HttpError::new(HttpErrorKind::Timeout, cause))?
    }
}

/// The proxy and other settings that a store takes from the variables that start with `prefix`.
pub(super) fn options_from_env(prefix: &str) -> ClientOptions {
    let settings = env::vars_os().filter_map(|(name, value)| {
        let key: ClientConfigKey = name.to_str()?.strip_prefix(prefix)?.to_ascii_lowercase().parse().ok()?;
        Some((key, value.into_string().ok()?))
    });
    settings.fold(ClientOptions::new(), |options, (key, value)| options.with_config(key, value))
}

pub(super) fn failure(store: &'static str, cause: impl ToString) -> Error {
    Error::Generic { store, source: cause.to_string().into() }
}

/// The message of a failure holds no header, since that may be a token.
pub(super) fn request(method: &str, url: &Url, headers: &[(&str, &str)], body: String) -> Result<HttpRequest, String> {
    let length = body.len().to_string();
    let mut request = HttpRequest::new(HttpRequestBody::from(body));
    *request.method_mut() = method.parse().map_err(|_| format!("`{method}` is no HTTP method"))?;
    *request.uri_mut() = url.as_str().parse().map_err(|_| "the URL is not valid".to_owned())?;
    let headers = headers.iter().copied().chain([("content-length", length.as_str())]);
    let headers: std::collections::HashMap<String, String> =
        headers.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    *request.headers_mut() = (&headers).try_into().map_err(|_| "a header is not valid".to_owned())?;
    Ok(request)
}

/// The status and the text of the answer to a request that does no harm if it is sent twice.
pub(super) async fn send(client: &HttpClient, request: HttpRequest) -> Result<(u16, String), HttpError> {
    let mut tries = 0;
    loop {
        let answer = async {
            let (head, body) = client.execute(request.clone()).await?.into_parts();
            Ok((head.status.as_u16(), String::from_utf8_lossy(&body.bytes().await?).into_owned()))
        };
        tries += 1;
        match answer.await {
            Ok((408 | 429 | 500.., _)) | Err(_) if tries < TRIES => {}
            answer => return answer,
        }
        tokio::time::sleep(Duration::from_millis(100 << tries)).await;
    }
}
