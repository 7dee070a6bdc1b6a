{% snapshot part %}
  {{ config(strategy='check', check_cols='all', unique_key='p_partkey', hard_deletes='new_record') }}
  {{ sent_today(ref('raw_part')) }}
{% endsnapshot %}
