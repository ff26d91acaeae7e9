//! A bucket on a server that speaks S3.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use md5::{Digest as _, Md5};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::signature::{CONTENT_HEADER, Credentials, Unsigned};
use super::{Bucket, Range};
use crate::bak::format::MAX_DOCUMENT;
use crate::sys::http::{self, Client, Failure, Method, Request, Response, StatusCode, Uri};
use crate::sys::{Digest, Error, Reason, Result};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const MAX_XML: u64 = 8 << 20;

pub struct S3 {
    client: Client,
    address: Address,
    /// The endpoint, for messages.
    shown: String,
    bucket: String,
    credentials: Credentials,
}

#[derive(Debug, PartialEq)]
struct Address {
    scheme: String,
    authority: String,
    /// The bucket's path, without a final slash.
    path: String,
    region: String,
}

impl Address {
    fn of(endpoint: &Uri, bucket: &str, region: &str) -> Self {
        let scheme = endpoint.scheme_str().unwrap_or_default().to_owned();
        let authority = endpoint.authority().map_or("", |authority| authority.as_str());
        // A proxy may drop the usual port from the Host header, which is signed.
        let usual_port = if scheme == "https" { ":443" } else { ":80" };
        let authority = authority.strip_suffix(usual_port).unwrap_or(authority);
        let labels: Vec<_> = endpoint.host().unwrap_or_default().split('.').collect();
        // These two take no region but their own, which is in the name.
        let (is_amazon, own_region) = match labels[..] {
            ["s3", "amazonaws", "com"] => (true, "us-east-1"),
            ["s3" | "s3-fips", .., region, "amazonaws", "com"]
            | ["s3", .., region, "amazonaws", "com", "cn"] => (true, region),
            ["s3", region, "backblazeb2", "com"] => (false, region),
            _ => (false, region),
        };
        let region = if region == "auto" { own_region } else { region }.to_owned();
        // Amazon's certificate covers one more label, and its oldest buckets' names are none.
        let is_label = bucket.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        if is_amazon && is_label {
            let authority = format!("{bucket}.{authority}");
            return Self { scheme, authority, path: String::new(), region };
        }
        // The server checks the signature against this one spelling of the path.
        let respelled = |segment| encoded(Vec::from_iter(percent_decode_str(segment)));
        let segments = endpoint.path().trim_end_matches('/').split('/').map(respelled);
        let (path, bucket) = (Vec::from_iter(segments).join("/"), format!("/{bucket}"));
        // R2 shows its users an endpoint that ends in the bucket.
        let path = if path == bucket { bucket } else { format!("{path}{bucket}") };
        Self { scheme, authority: authority.to_owned(), path, region }
    }
}

/// One request, which may be sent several times.
struct Call<'a> {
    method: Method,
    key: &'a str,
    query: &'a str,
    headers: Vec<(&'static str, String)>,
    body: &'a [u8],
}

impl<'a> Call<'a> {
    fn get(key: &'a str, query: &'a str) -> Self {
        let headers = vec![(CONTENT_HEADER, Digest::of("").hex())];
        Self { method: Method::GET, key, query, headers, body: &[] }
    }
}

impl S3 {
    pub fn new(endpoint: &Uri, bucket: &str, region: &str, credentials: Credentials) -> Self {
        Self {
            client: Client::from_environment(),
            address: Address::of(endpoint, bucket, region),
            shown: http::origin(endpoint),
            bucket: bucket.to_owned(),
            credentials,
        }
    }

    fn send(&self, call: &Call) -> Result<Response, Failure> {
        let Address { scheme, authority, path, region } = &self.address;
        let path = match call.key {
            "" if !path.is_empty() => path.clone(),
            key => format!("{path}/{key}"),
        };
        let mut headers = call.headers.clone();
        headers.push(("host", authority.clone()));
        let unsigned =
            Unsigned { method: call.method.as_str(), path: &path, query: call.query, headers };
        let mark = if call.query.is_empty() { "" } else { "?" };
        let url = format!("{scheme}://{authority}{path}{mark}{}", call.query);
        let request = (unsigned.sign(&self.credentials, region, Timestamp::now()).into_iter())
            .fold(Request::builder(), |request, (name, value)| request.header(name, value));
        let request = request.method(&call.method).uri(url).body(call.body).map_err(|_| {
            Error::new(Reason::PermissionDenied, "the access key id has characters that no id has")
                .hinted("correct PI_BAK_S3_ACCESS_KEY_ID")
        })?;
        self.client.send(request)
    }

    /// The body of the answer, or `None` if there is no such key.
    fn exchange(&self, call: &Call, skipped: u64, limit: u64) -> Result<Option<Vec<u8>>> {
        Ok(http::retrying(|| {
            let mut response = self.send(call)?;
            match response.status {
                StatusCode::PARTIAL_CONTENT => response.bytes(limit).map(Some),
                StatusCode::RANGE_NOT_SATISFIABLE => Ok(Some(Vec::new())),
                // A range may be ignored.
                status if status.is_success() => {
                    let mut body = response.bytes(limit)?;
                    body.drain(..body.len().min(skipped as usize));
                    Ok(Some(body))
                }
                _ => self.refusal(call, response).map_or(Ok(None), Err),
            }
        })?)
    }

    /// Says why the server refused, in words that name the setting to correct.
    fn refusal(&self, call: &Call, mut response: Response) -> Option<Failure> {
        let body = response.bytes(MAX_XML).unwrap_or_default();
        let body = String::from_utf8_lossy(&body);
        let document = roxmltree::Document::parse(&body).ok();
        let field = |name| document.as_ref().and_then(|document| text(document.root(), name));
        let code = field("Code").unwrap_or_default();
        if code == "NoSuchKey" && call.method == Method::GET && !call.key.is_empty() {
            return None;
        }
        let Self { shown, bucket, address: Address { region, .. }, .. } = self;
        let said = field("Message").unwrap_or_default();
        let wanted = response.header("x-amz-bucket-region").or(field("Region"));
        let wanted = wanted.filter(|wanted| wanted != region);
        let mut failure = response.refusal();
        let (message, hint) = match code {
            "NoSuchBucket" => (
                format!("{shown} has no bucket `{bucket}`"),
                "create it, or correct bak.s3.bucket".to_owned(),
            ),
            "AuthorizationHeaderMalformed" | "PermanentRedirect" | "InvalidRegion" | "InvalidRegionName"
            | "IllegalLocationConstraintException" => (
                format!("{shown} does not serve `{bucket}` in the region `{region}` ({code})"),
                wanted.map_or("correct bak.s3.region".to_owned(), |wanted| {
                    format!("set bak.s3.region to `{wanted}`")
                }),
            ),
            "RequestTimeTooSkewed" => (
                format!("{shown} finds this machine's clock wrong"),
                "set the clock".to_owned(),
            ),
            _ if failure.error.reason == Reason::PermissionDenied => (
                format!("{shown} refuses the credentials for `{bucket}` ({} {code})", response.status.as_u16()),
                "check PI_BAK_S3_ACCESS_KEY_ID and PI_BAK_S3_SECRET_ACCESS_KEY, and that they may read, write and list there".to_owned(),
            ),
            _ if code == "SlowDown" || response.status == StatusCode::TOO_MANY_REQUESTS => (
                format!("{shown} is throttling requests ({} {code})", response.status.as_u16()),
                "nothing is lost; run this again later".to_owned(),
            ),
            _ => {
                let said: String = format!("{code} {said}").trim().chars().take(300).collect();
                let colon = if said.is_empty() { "" } else { ": " };
                let hint = match failure.retry_after {
                    Some(_) => "nothing is lost; run this again later",
                    None => "check bak.s3.endpoint",
                };
                (format!("{}{colon}{said}", failure.error), hint.to_owned())
            }
        };
        if matches!(code, "RequestTimeout" | "BadDigest" | "IncompleteBody") {
            failure.retry_after.get_or_insert_default();
        }
        failure.error = Error::new(failure.error.reason, message).hinted(hint);
        Some(failure)
    }

    fn not_a_listing(&self) -> Error {
        Error::new(Reason::Io, format!("{} does not answer with an S3 listing", self.shown))
            .hinted("check bak.s3.endpoint")
    }
}

impl Bucket for S3 {
    fn put(&self, key: &str, body: &[u8]) -> Result<()> {
        // The signature covers the MD5, which every provider checks against the body.
        let headers = vec![
            (CONTENT_HEADER, "UNSIGNED-PAYLOAD".to_owned()),
            ("content-md5", BASE64_STANDARD.encode(Md5::digest(body))),
        ];
        let call = Call { method: Method::PUT, key, query: "", headers, body };
        self.exchange(&call, 0, MAX_XML).map(drop)
    }

    fn get(&self, key: &str, Range { at, length }: Range) -> Result<Option<Vec<u8>>> {
        let mut call = Call::get(key, "");
        if at > 0 || length.is_some() {
            let last = length.map(|length| (at + length.max(1) - 1).to_string());
            call.headers.push(("range", format!("bytes={at}-{}", last.unwrap_or_default())));
        }
        self.exchange(&call, at, MAX_DOCUMENT)
    }

    fn list(&self, folder: &str, after: &str) -> Result<Vec<String>> {
        let fixed = format!("list-type=2&prefix={}%2F", encoded(folder));
        let mut query = match after {
            "" => fixed.clone(),
            _ => format!("{fixed}&start-after={}", encoded(after)),
        };
        let mut keys = Vec::new();
        loop {
            let body = self.exchange(&Call::get("", &query), 0, MAX_XML)?.unwrap_or_default();
            let (listed, token) = page(&body).ok_or_else(|| self.not_a_listing())?;
            keys.extend(listed.into_iter().filter(|key| **key > *after));
            match token.map(|token| format!("continuation-token={}&{fixed}", encoded(token))) {
                None => return Ok(keys),
                Some(next) if next != query => query = next,
                _ => return Err(self.not_a_listing()),
            }
        }
    }
}

/// The keys on one page of a listing, and the token of the next if there is one.
pub fn page(body: &[u8]) -> Option<(Vec<String>, Option<String>)> {
    let body = String::from_utf8_lossy(body);
    let document = roxmltree::Document::parse(&body).ok()?;
    let page = Some(document.root_element()).filter(|it| it.has_tag_name("ListBucketResult"))?;
    let objects = page.children().filter(|node| node.has_tag_name("Contents"));
    let keys = objects.filter_map(|object| text(object, "Key")).map(str::to_owned).collect();
    match text(page, "IsTruncated") {
        Some("true") => Some((keys, Some(text(page, "NextContinuationToken")?.to_owned()))),
        _ => Some((keys, None)),
    }
}

fn encoded(bytes: impl AsRef<[u8]>) -> String {
    percent_encode(bytes.as_ref(), RESERVED).to_string()
}

fn text<'a>(node: roxmltree::Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.descendants().find(|node| node.has_tag_name(name))?.text()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_provider_gets_its_addressing_and_region() {
        for (endpoint, bucket, region, expected) in [
            (
                "https://s3.eu-west-1.amazonaws.com",
                "b",
                "auto",
                "b.s3.eu-west-1.amazonaws.com eu-west-1",
            ),
            ("https://s3.amazonaws.com", "b", "eu-west-1", "b.s3.amazonaws.com eu-west-1"),
            ("https://s3.amazonaws.com", "a.b", "auto", "s3.amazonaws.com/a.b us-east-1"),
            (
                "https://s3.us-west-4.backblazeb2.com/",
                "b",
                "auto",
                "s3.us-west-4.backblazeb2.com/b us-west-4",
            ),
            (
                "https://x.r2.cloudflarestorage.com/b",
                "b",
                "auto",
                "x.r2.cloudflarestorage.com/b auto",
            ),
            ("http://store.test:9000/v1/s3", "b", "here", "store.test:9000/v1/s3/b here"),
            (
                "https://store.test:443/a:b+c/%7e%c3%a9",
                "b",
                "r",
                "store.test/a%3Ab%2Bc/~%C3%A9/b r",
            ),
            ("http://[::1]:443", "b", "r", "[::1]:443/b r"),
            ("https://s3.amazonaws.com", "Old_b", "auto", "s3.amazonaws.com/Old_b us-east-1"),
        ] {
            let Address { authority, path, region, .. } =
                Address::of(&endpoint.parse().unwrap(), bucket, region);
            assert_eq!(format!("{authority}{path} {region}"), expected);
        }
    }
}
