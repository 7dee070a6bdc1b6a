//! A small HTTP server on loopback, which plays a cloud's part or stands between medal and a store.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::harness::Project;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path and the query.
    pub target: String,
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    fn read(client: &TcpStream) -> Option<Self> {
        let mut reader = BufReader::new(client);
        let mut lines = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let first = lines.next()?;
        let mut words = first.split(' ').map(str::to_owned);
        let header = |line: String| line.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
        let headers = lines.filter_map(header).collect();
        let mut request = Self { method: words.next()?, target: words.next()?, headers, body: Vec::new() };
        request.body = vec![0; request.header("content-length").parse().unwrap_or(0)];
        reader.read_exact(&mut request.body).ok().map(|()| request)
    }

    /// Empty if there is none.
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(own, _)| own == name).map_or("", |(_, value)| value)
    }

    /// The whole answer of the store at `endpoint`.
    pub fn forward(&self, endpoint: &str) -> Vec<u8> {
        let mut store = TcpStream::connect(endpoint.trim_start_matches("http://").split('/').next().unwrap()).unwrap();
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("{} {} HTTP/1.1\r\n{headers}connection: close\r\n\r\n", self.method, self.target);
        store.write_all(&[head.as_bytes(), &self.body].concat()).unwrap();
        let mut answer = Vec::new();
        store.read_to_end(&mut answer).unwrap();
        answer
    }
}

pub fn answer(status: u16, body: &str) -> Vec<u8> {
    format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len()).into()
}

pub struct StandIn {
    pub url: String,
    seen: Arc<Mutex<Vec<Request>>>,
}

impl StandIn {
    pub fn new(reply: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let (door, seen) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<_>>>::default());
        let (url, log, reply) = (format!("http://{}", door.local_addr().unwrap()), Arc::clone(&seen), Arc::new(reply));
        std::thread::spawn(move || {
            for mut client in door.incoming().flatten() {
                let (log, reply) = (Arc::clone(&log), Arc::clone(&reply));
                std::thread::spawn(move || {
                    let request = Request::read(&client)?;
                    log.lock().push(request.clone());
                    // A request for another host has come here as to a proxy, and goes no further.
                    client
                        .write_all(&if request.target.starts_with('/') { reply(&request) } else { answer(403, "") })
                        .ok()
                });
            }
        });
        Self { url, seen }
    }

    /// The requests since this was last asked.
    pub fn take(&self) -> Vec<Request> {
        let seen = std::mem::take(&mut *self.seen.lock());
        assert!(seen.iter().all(|request| request.target.starts_with('/')), "medal tried another host: {seen:?}");
        seen
    }

    /// Settings with which no request leaves this machine, whatever address medal comes to choose.
    pub fn fence(&self) -> Vec<(&'static str, String)> {
        let url = &self.url;
        vec![
            ("HTTP_PROXY", url.clone()),
            ("HTTPS_PROXY", url.clone()),
            ("NO_PROXY", "127.0.0.1".to_owned()),
            ("AWS_METADATA_ENDPOINT", url.clone()),
            ("IDENTITY_ENDPOINT", format!("{url}/identity")),
            ("GCE_METADATA_HOST", url.replace("http://", "")),
            ("GCE_METADATA_IP", url.replace("http://", "")),
        ]
    }

    /// medal inside the fence, with the project for its home, and no program to call but those in its `bin`.
    pub fn command(&self, project: &Project, words: &str) -> Command {
        let mut command = project.command();
        command.env_clear().env("HOME", project.path("")).env("PATH", project.path("bin")).envs(self.fence());
        command.args(words.split(' '));
        command
    }
}
