//! One attempt at a reply: encode, send, decode, price.

use std::{
    ops::ControlFlow,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use harness_core::{
    MASK,
    model::{Delta, ModelError, ModelErrorKind, Reply, Request, Sink},
    text::shorten,
};
use serde_json::{Map, Value};

use super::options::Options;
use crate::{
    api::{Api, Choice, Decoder, Draft, Target},
    failure::{broken, midstream},
    fingerprint::Fingerprint,
    prices::Pricing,
    think::{self, Splitter},
    transcript::Transcript,
    transport::Transport,
    vendor::Vendor,
};

const NO_KEY: &str = " (No key was sent. A provider's usual key does not go to a `base_url` of your own; \
    name the variable that holds this server's key in `api_key_env`.)";

pub(super) struct Connection {
    api: &'static dyn Api,
    target: Target,
    transport: Transport,
    extra: Map<String, Value>,
    pricing: Option<Pricing>,
    secrets: Vec<String>,
    has_key: bool,
    memo_key: u64,
}

impl Connection {
    pub(crate) fn new(options: &Options) -> Result<Self, ModelError> {
        static CONNECTIONS: AtomicU64 = AtomicU64::new(0);
        let (url, headers) = options
            .validated()
            .map_err(|why| ModelError::new(ModelErrorKind::BadRequest, why))?;
        let target = options.target();
        let secrets = options.secrets();
        let has_key = options.key().is_some() || !secrets.is_empty();
        if (target.official || options.settings.api_key_env.is_some()) && !has_key {
            let names: Vec<_> = options
                .key_variables()
                .into_iter()
                .map(harness_core::document::shown_name)
                .collect();
            let message = format!("{} needs a key: set {}", target.id, names.join(" or "));
            return Err(ModelError::new(ModelErrorKind::Authentication, message));
        }
        Ok(Self {
            api: options.provider.api,
            transport: Transport::new(url, headers, &options.settings)?,
            extra: options.settings.extra.clone(),
            pricing: options.pricing(),
            memo_key: Fingerprint::of(&*target.id)
                .and(CONNECTIONS.fetch_add(1, Relaxed).to_le_bytes())
                .0,
            target,
            secrets,
            has_key,
        })
    }

    pub(crate) async fn reply(
        &self,
        request: &Request<'_>,
        sink: Sink<'_>,
    ) -> Result<Reply, ModelError> {
        self.attempt(request, sink).await.map_err(|mut error| {
            let masked = self.secrets.iter().fold(error.message, |message, secret| {
                message.replace(secret, MASK)
            });
            error.message = shorten(&masked, 2000).into_owned();
            if error.kind == ModelErrorKind::Authentication && !self.has_key {
                error.message += NO_KEY;
            }
            error
        })
    }

    async fn attempt(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        let Self {
            api, ref target, ..
        } = *self;
        let declared = api.declared(target, request);
        let encode = |memoized: &mut Option<Transcript>| {
            memoized.take_if(|transcript| !transcript.names.are_for(declared));
            let transcript = memoized.get_or_insert_with(|| Transcript::new(api, target, request));
            transcript.extend(api, target, request.messages);
            let mut options = api.options(target, request);
            merge(&mut options, &self.extra);
            api.apply_step(
                target,
                request,
                Choice::of(request, declared, &transcript.names)?,
                &mut options,
            );
            Ok((
                transcript.body(&options),
                transcript.names.clone(),
                transcript.prefix(),
            ))
        };
        let (body, names, prefix) = request.memo.map_or_else(
            || encode(&mut None),
            |memo| memo.with(self.memo_key, encode),
        )?;

        let mut splitter = Splitter::default();
        let mut split = |delta: Delta<'_>| splitter.push(delta, sink);
        let mut decoder = api.decoder();
        let mut draft = Draft::new(&mut split, request.max_output);
        match self
            .transport
            .exchange(body, |data| take(data, &mut *decoder, &mut draft))
            .await
        {
            // Once the reply has ended, a lost connection loses only the usage.
            Err(error) if error.kind != ModelErrorKind::BrokenStream || draft.outcome.is_none() => {
                return Err(error);
            }
            _ => decoder.end(&mut draft),
        }
        let charged = draft.cost.filter(|_| target.vendor == Vendor::OpenRouter);
        let mut reply = draft.into_reply(&names, prefix)?;
        splitter.flush(sink);
        think::separate(&mut reply);
        reply.cost = reply
            .usage
            .and_then(|usage| charged.or(self.pricing.map(|pricing| pricing.cost(&usage))));
        reply.model = Some(target.id.clone());
        Ok(reply)
    }
}

fn take(
    data: &str,
    decoder: &mut dyn Decoder,
    draft: &mut Draft<'_>,
) -> Result<ControlFlow<()>, ModelError> {
    if data.trim() == "[DONE]" {
        draft.closed = true;
        return Ok(ControlFlow::Break(()));
    }
    let parsed: Value = serde_json::from_str(data)
        .map_err(|error| broken(format!("an event is not JSON: {error}")))?;
    for event in parsed
        .as_array()
        .map_or(std::slice::from_ref(&parsed), Vec::as_slice)
    {
        let has_error = event["error"].is_object()
            || event["error"]
                .as_str()
                .is_some_and(|error| !error.is_empty());
        if has_error || event["type"] == "error" || event["object"] == "error" {
            draft.outcome = None;
            return Err(midstream(event));
        }
        decoder
            .event(event, draft)
            .inspect_err(|_| draft.outcome = None)?;
    }
    Ok(if draft.closed {
        ControlFlow::Break(())
    } else {
        ControlFlow::Continue(())
    })
}

fn merge(options: &mut Value, extra: &Map<String, Value>) {
    let Value::Object(options) = options else {
        return;
    };
    for (field, value) in extra {
        match (options.get_mut(field), value) {
            (Some(own @ Value::Object(_)), Value::Object(more)) => merge(own, more),
            (_, Value::Null) => drop(options.remove(field)),
            _ => drop(options.insert(field.clone(), value.clone())),
        }
    }
}
