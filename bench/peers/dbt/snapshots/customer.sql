{% snapshot customer %}
  {{ config(strategy='check', check_cols='all', unique_key='c_custkey', hard_deletes='new_record') }}
  {{ sent_today(ref('raw_customer')) }}
{% endsnapshot %}
