//! A cloud's store, with downloads that last as long as they make progress, and with OneLake's own way to delete.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::one_lake::OneLake;
use crate::requests::REQUESTS_AT_ONCE;

#[derive(Debug)]
pub(super) struct Remote {
    store: Arc<dyn ObjectStore>,
    one_lake: Option<Arc<OneLake>>,
}

impl Remote {
    pub fn new(store: impl ObjectStore, one_lake: Option<OneLake>) -> Self {
        Self { store: Arc::new(store), one_lake: one_lake.map(Arc::new) }
    }
}

impl std::fmt::Display for Remote {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.store.fmt(out)
    }
}

/// The store cuts every response after 30 seconds, and itself asks for the rest only ten times and for three minutes.
struct Download {
    store: Arc<dyn ObjectStore>,
    file: ObjectMeta,
    chunks: BoxStream<'static, Result<Bytes>>,
    rest: Range<u64>,
    /// Where `chunks` began.
    asked_from: u64,
}

impl Download {
    async fn next(mut self) -> Result<Option<(Bytes, Self)>> {
        loop {
            match self.chunks.try_next().await {
                Ok(None) => return Ok(None),
                Ok(Some(chunk)) => {
                    self.rest.start += chunk.len() as u64;
                    return Ok(Some((chunk, self)));
                }
                // Without a tag, the rest might be that of a file which has replaced this one.
                Err(cause) if self.rest.start == self.asked_from || self.file.e_tag.is_none() => return Err(cause),
                Err(_) if self.rest.is_empty() => return Ok(None),
                Err(cause) => {
                    let options = GetOptions { range: Some(self.rest.clone().into()), ..GetOptions::default() };
                    let rest = self.store.get_opts(&self.file.location, options).await?;
                    if rest.meta.e_tag != self.file.e_tag {
                        return Err(cause);
                    }
                    (self.chunks, self.asked_from) = (rest.into_stream(), self.rest.start);
                }
            }
        }
    }
}

#[async_trait]
impl ObjectStore for Remote {
    async fn put_opts(&self, location: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.store.put_opts(location, payload, options).await
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.store.put_multipart_opts(location, options).await
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        let found = self.store.get_opts(location, options).await?;
        let (meta, range, attributes) = (found.meta.clone(), found.range.clone(), found.attributes.clone());
        let (store, file, rest) = (Arc::clone(&self.store), meta.clone(), range.clone());
        let download = Download { store, file, chunks: found.into_stream(), rest, asked_from: range.start };
        let payload = GetResultPayload::Stream(stream::try_unfold(download, Download::next).boxed());
        Ok(GetResult { payload, meta, range, attributes })
    }

    fn delete_stream(&self, locations: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let Some(one_lake) = self.one_lake.clone() else { return self.store.delete_stream(locations) };
        let delete = move |location: Result<Path>| {
            let one_lake = Arc::clone(&one_lake);
            async move { one_lake.delete(location?).await }
        };
        locations.map(delete).buffered(REQUESTS_AT_ONCE).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.store.list(prefix)
    }

    fn list_with_offset(&self, prefix: Option<&Path>, offset: &Path) -> BoxStream<'static, Result<ObjectMeta>> {
        self.store.list_with_offset(prefix, offset)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.store.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.store.copy_opts(from, to, options).await
    }
}
